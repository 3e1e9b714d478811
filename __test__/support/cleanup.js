// Whatever a test starts is stopped after that test; whatever a beforeAll starts, after the file.

const stoppers = [];
let firstOfTest = 0;

function stopLater(stop) {
  stoppers.push(stop);
}

async function stopFrom(first) {
  while (stoppers.length > first) await stoppers.pop()();
}

function markTestStart() {
  firstOfTest = stoppers.length;
}

module.exports = {
  markTestStart,
  stopAll: () => stopFrom(0),
  stopLater,
  stopTest: () => stopFrom(firstOfTest),
};
