// Reads and runs the code in the README and docs/.

const fs = require('node:fs');
const path = require('node:path');
const { root } = require('../support/util');

const AsyncFunction = (async () => {}).constructor;
const PAGES = [
  'README.md',
  'CHANGELOG.md',
  ...fs.readdirSync(path.join(root, 'docs')).map((name) => `docs/${name}`),
].filter((name) => name.endsWith('.md'));

const read = (page) => fs.readFileSync(path.join(root, page), 'utf8');
const blocks = (page, language = 'js') =>
  Array.from(read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')), ([, code]) => code);

/** Runs code with `scope` as its free variables, and resolves to the value of `result` at its end. */
function evaluate(code, result, scope = {}) {
  return new AsyncFunction('require', ...Object.keys(scope), `${code}\nreturn ${result};`)(
    require,
    ...Object.values(scope),
  );
}

module.exports = { blocks, evaluate, PAGES, read };
