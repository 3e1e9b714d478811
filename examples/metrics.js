// Limiters' stats and events as prom-client metrics.

const { Counter, Gauge } = require('prom-client');

/** `limiters` maps a label to each limiter. */
function exportMetrics(limiters) {
  const named = Object.entries(limiters);

  new Counter({
    name: 'rate_limit_calls_total',
    help: 'Calls by outcome. Degraded ones are also among the allowed or denied.',
    labelNames: ['limiter', 'outcome'],
    collect() {
      this.reset();
      for (const [name, limiter] of named) {
        const stats = limiter.stats();
        for (const outcome of ['allowed', 'denied', 'degraded'])
          this.labels(name, outcome).inc(stats[outcome]);
      }
    },
  });

  const outage = new Gauge({
    name: 'rate_limit_outage',
    help: '1 while Redis fails.',
    labelNames: ['limiter'],
  });
  for (const [name, limiter] of named) {
    outage.labels(name).set(0);
    limiter.on('degraded', (error) => {
      console.error(`Limiter ${name} is degraded: ${error.message}`);
      outage.labels(name).set(1);
    });
    limiter.on('recovered', () => outage.labels(name).set(0));
  }
}

module.exports = { exportMetrics };
