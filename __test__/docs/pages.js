// Reads and runs the code in the README and docs/.

const fs = require('node:fs');
const path = require('node:path');
const { root } = require('../support/util');

const AsyncFunction = (async () => {}).constructor;
const PAGES = [
  'README.md',
  'CHANGELOG.md',
  ...fs
    .readdirSync(path.join(root, 'docs'), { recursive: true })
    .map((name) => `docs/${name.replaceAll(path.sep, '/')}`),
].filter((name) => name.endsWith('.md'));

const read = (page) => fs.readFileSync(path.join(root, page), 'utf8');
const blocks = (page, language = 'js') =>
  Array.from(read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')), ([, code]) => code);

/** Runs code with `scope` as its free variables, and resolves to the value of `result` at its end. */
function evaluate(code, result, scope = {}) {
  const variables = { require, ...scope };
  return new AsyncFunction(...Object.keys(variables), `${code}\nreturn ${result};`)(
    ...Object.values(variables),
  );
}

module.exports = { blocks, evaluate, PAGES, read };
