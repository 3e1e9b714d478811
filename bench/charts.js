// The README's two charts. They have their own background, to be legible on dark pages.

const fs = require('node:fs');
const path = require('node:path');
const { FLOOR } = require('./contenders');
const { digits, median, OURS } = require('./rounds');

const WIDTH = 720;
const colour = (name) => ({ [OURS]: '#0b6e99', [FLOOR]: '#aaa' })[name] ?? '#c2703d';
const text = (x, y, words, more = '') =>
  `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${more}>${words}</text>`;
const END = 'text-anchor="end"';

function save(name, height, title, subtitle, shapes) {
  const lines = [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#222">`,
    `<title>${title}</title>`,
    '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    text(20, 28, title, 'font-size="16" font-weight="bold"'),
    text(20, 48, subtitle, 'fill="#666"'),
    ...shapes,
    '</svg>\n',
  ];
  fs.writeFileSync(path.join(__dirname, '../docs/internals', name), lines.join('\n'));
}

/** A bar per package, in its fastest set-up. */
function drawThroughput(results) {
  const best = {};
  for (const [name, { rate }] of Object.entries(results)) {
    const [label] = name.split(',');
    best[label] = Math.max(best[label] ?? 0, median(rate));
  }
  const bars = Object.entries(best).sort(([, a], [, b]) => b - a);
  const shapes = bars.flatMap(([name, rate], index) => {
    const [y, width] = [68 + 32 * index, (rate / bars[0][1]) * 450];
    return [
      text(170, y + 16, name, END),
      `<rect x="180" y="${y}" width="${width.toFixed(1)}" height="22" fill="${colour(name)}"/>`,
      text(188 + width, y + 16, digits(rate)),
    ];
  });
  const subtitle =
    'Hits expire as fast as they come. 10,000 ids, 512 calls in flight, each peer in its fastest set-up';
  save(
    'throughput.svg',
    80 + 32 * bars.length,
    'Decisions a second on Redis, in the steady state',
    subtitle,
    shapes,
  );
}

/** Admissions so far over time, from each run's list of their times. */
function drawBoundary(runs, { limit, seconds, from, to }) {
  const x = (time) => 60 + (time / to) * 480;
  const y = (count) => 270 - (count / (2 * limit)) * 190;
  const rule = (x1, y1, x2, y2, more) => `<path d="M${x1} ${y1}L${x2} ${y2}" stroke="#ccc" ${more ?? ''}/>`;
  const shapes = [
    ...[0, limit, 2 * limit].flatMap((count) => [
      rule(x(0), y(count), x(to), y(count)),
      text(52, y(count) + 4, count, END),
    ]),
    ...[0, seconds / 2, seconds].map((time) => text(x(time), 290, `${time} s`, 'text-anchor="middle"')),
    rule(x(seconds), y(0), x(seconds), y(2 * limit), 'stroke-dasharray="4"'),
    text(x(seconds) - 6, y(2 * limit) + 18, 'the fixed window restarts', `${END} fill="#666"`),
  ];
  for (const [name, times] of Object.entries(runs)) {
    const steps = times.map((time, index) => `H${x(time).toFixed(1)}V${y(index + 1).toFixed(1)}`).join('');
    const paint = `fill="${colour(name)}"`;
    shapes.push(
      `<path d="M${x(0)} ${y(0)}${steps}H${x(to)}" fill="none" stroke="${colour(name)}" stroke-width="2.5"/>`,
      text(
        x(to) + 10,
        y(times.length),
        name === OURS ? name : 'a fixed window',
        `${paint} font-weight="bold"`,
      ),
      text(x(to) + 10, y(times.length) + 16, `${times.length - 1} in ${digits(to - from)} s`, paint),
    );
  }
  const subtitle = `A limit of ${limit} per ${seconds} s. One call at 0 s, then a flood from ${from} s.`;
  save('boundary.svg', 305, "Calls admitted across a window's edge", subtitle, shapes);
}

module.exports = { drawBoundary, drawThroughput };
