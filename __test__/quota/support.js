const { Quota } = require('sliding-limiter');
const { track } = require('../support/stores');

const DAY_MS = 86_400_000;

const openQuota = (...args) => track(new Quota(...args));

/** The quota's alerts from now on. */
function alertsOf(quota) {
  const alerts = [];
  quota.on('alert', (alert) => alerts.push(alert));
  return alerts;
}

const shares = (alerts) => alerts.map(({ at }) => at);

/** A time far ahead of Redis's own, by which keys expire. */
const in2100 = (text) => Date.parse(`2100-${text}Z`);

module.exports = { alertsOf, DAY_MS, in2100, openQuota, shares };
