// A Node that needs an emulator or another loader cannot start its own file.
process.execPath = process.env.TEST_NODE_LAUNCHER ?? process.execPath;
