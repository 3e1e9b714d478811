// Every relative link in the README, the changelog and docs/ leads to a file, and every anchor to a heading.

const fs = require('node:fs');
const path = require('node:path');
const { root } = require('../support/util');
const { PAGES, read } = require('./pages');

const proseOf = (page) => read(page).replace(/^```.*?^```/gms, '');

/** As GitHub makes them. */
const anchorsOf = (page) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page) =>
  Array.from(proseOf(page).matchAll(/\]\(([^):#]*)#?([^):]*)\)/g), ([text, target, anchor]) => ({
    text,
    file: target ? path.posix.join(path.posix.dirname(page), target) : page,
    anchor,
  }));

test.each(PAGES)('the links of %s lead somewhere', (page) => {
  // An anchor that two headings share may lead to the wrong one.
  const isBroken = ({ file, anchor }) =>
    !fs.existsSync(path.join(root, file)) ||
    (anchor && anchorsOf(file).filter((one) => one === anchor).length !== 1);
  expect(
    linksOf(page)
      .filter(isBroken)
      .map(({ text }) => text),
  ).toEqual([]);
});

test('the index lists every page', () => {
  const listed = ['docs/README.md', ...linksOf('docs/README.md').map(({ file }) => file)];
  expect(PAGES.filter((page) => page.startsWith('docs/') && !listed.includes(page))).toEqual([]);
});
