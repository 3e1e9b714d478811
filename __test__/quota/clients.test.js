// The contract and the differential suite, through the app's own client to one server and to a cluster.

process.env.DIFFERENTIAL_SEEDS ??= '3';
const stores = require('../support/stores');

jest.doMock('../support/stores', () => ({ ...stores, onEveryClock: stores.onClientClocks }));
require('./contract.test');
require('./differential.test');
