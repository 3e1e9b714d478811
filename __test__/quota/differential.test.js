const { onEveryClock } = require('../support/stores');
const { atOnce, seeded } = require('../support/util');
const { QuotaModel } = require('./model');
const { DAY_MS, in2100 } = require('./support');

const SEEDS = Number(process.env.DIFFERENTIAL_SEEDS ?? 12);
const STEPS = 200;
const ZONES = ['UTC', 'America/New_York', 'Australia/Lord_Howe', 'Pacific/Kiritimati', 'Pacific/Pago_Pago'];

async function runSeed(make, clock, seed) {
  const { below, pick } = seeded(seed);
  const period = ['day', 'week', 'month', 'year'][seed % 4];
  const [quota, model] = [make.quota(1, period, { name: 'it' }), new QuotaModel(period, clock)];
  const scale = pick([1, 1, 1e9]);
  const somePlan = () => ({
    limit: scale * pick([0, 5, 20, 20, 100]),
    timeZone: pick(ZONES),
    anchor: pick([undefined, Date.UTC(2026, 0, 1 + below(365)) + below(DAY_MS)]),
  });
  let [plan, charges] = [somePlan(), []];
  clock.now = in2100('01-01T00:00');

  async function consume(cost) {
    const charged = model.consume(plan, cost);
    const { count, remaining, periodEnd } = model.usage(plan);
    const decision = await quota.consume(seed, { ...plan, cost });
    expect(decision).toMatchObject({
      allowed: Boolean(charged),
      count,
      remaining,
      resetMs: periodEnd - clock.now,
    });
    if (charged) charges.push({ decision, charged, cost, limit: plan.limit, time: clock.now });
  }

  async function correct(units) {
    const [{ decision, charged, cost, limit }] = charges.splice(below(charges.length), 1);
    if (below(2) === 0)
      return expect(await quota.refund(decision, units)).toBe(model.refund(charged, Math.min(cost, units)));
    expect(await quota.settle(decision, units)).toBe(true);
    if (units > cost) model.overdraw(charged, units - cost, limit);
    else model.refund(charged, cost - units);
  }

  for (let step = 0; step < STEPS; step++) {
    const toEnd = model.usage(plan).periodEnd - clock.now;
    clock.now += below(12) > 0 ? below(model.ms / 40) : pick([toEnd - 1, toEnd, below(3 * model.ms)]);
    charges = charges.filter(({ time }) => time > clock.now - model.ms / 2);
    const [roll, units] = [below(100), scale * (1 + below(pick([3, 12])))];
    if (roll < 8) plan = somePlan();
    else if (roll < 16) {
      await quota.grant(seed, units);
      model.grant(units);
    } else if (roll < 20) {
      await quota.setUsage(seed, units, plan);
      model.setUsage(plan, units);
    } else if (roll < 40 && charges.length > 0) await correct(units);
    else if (roll < 55) await atOnce(2 + below(5), (index) => consume(roll % 2 ? units : units + index));
    else await consume(units);
    expect(await quota.usage(seed, plan)).toEqual(model.usage(plan));
  }
}

onEveryClock((make, clock) => {
  const seeds = Array.from({ length: SEEDS }, (_, seed) => seed);
  test.each(seeds)('matches a plain model with seed %i', (seed) => runSeed(make, clock, seed));
});
