// Makes up for what a Node lacks where it is not at home.

const net = require('node:net');

// A Node that needs an emulator or another loader cannot start its own file.
process.execPath = process.env.TEST_NODE_LAUNCHER ?? process.execPath;

// Wine 8 refuses the way that Node sets this, and Node's `fetch` then cannot connect.
if (process.platform === 'win32' && process.env.WINEPREFIX) {
  net.Socket.prototype.setKeepAlive = function () {
    return this;
  };
}
