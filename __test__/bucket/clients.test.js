// The differential suite, through the app's own client, where every refund leaves a marker.

process.env.DIFFERENTIAL_SEEDS ??= '4';
const stores = require('../support/stores');

jest.doMock('../support/stores', () => ({ ...stores, onEveryClock: stores.onClientClocks }));
require('./differential.test');
