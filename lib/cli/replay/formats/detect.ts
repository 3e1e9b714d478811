import { Failure } from '../../failure';
import { quoted } from '../../output/text';
import { accessLog, isAccessLogLine } from './access-log';
import { csv } from './csv';
import { findLayout } from './csv-layout';
import { type Format, isBlank } from './format';
import { isJsonLine, jsonLines } from './json-lines';

/** Low, since logs hold other output too, such as stack traces. */
const MIN_MATCHING_SHARE = 0.05;
/** Four NULs, since a text file may have a stray one. */
const NOT_TEXT = /(?:\0[^\0]*){4}/;
const CONTAINER_NAME = /^[\w.-]+ +\| /;

function isFromCompose(line: string): boolean {
  const own = line.replace(CONTAINER_NAME, '');
  return own !== line && (isAccessLogLine(own) || isJsonLine(own));
}

/** The format of a file that starts with these lines, or none if they are blank. */
export function detectFormat(
  file: string,
  sample: readonly string[],
  wanted: (name: string) => boolean,
): Format | undefined {
  const lines = sample.filter((line) => !isBlank(line));
  if (lines.length === 0) return undefined;
  const [logCount, jsonCount] = [lines.filter(isAccessLogLine).length, lines.filter(isJsonLine).length];
  if (/^\s*(\[\s*($|\{)|\{\s*$)/.test(lines[0])) {
    throw new Failure(`${file} is a JSON document, not JSON Lines. jq -c '.[]' turns an array into lines.`);
  }
  if (Math.max(logCount, jsonCount) >= MIN_MATCHING_SHARE * lines.length) {
    return logCount > jsonCount ? accessLog : jsonLines(lines);
  }
  if (lines.filter(isFromCompose).length >= MIN_MATCHING_SHARE * lines.length) {
    throw new Failure(
      `each line of ${file} starts with a container's name. Save it with docker compose logs --no-log-prefix.`,
    );
  }
  if (NOT_TEXT.test(lines.slice(0, 5).join(''))) {
    throw new Failure(
      `${file} is not UTF-8 text. Save UTF-16 text or a workbook as "CSV UTF-8", and unpack any archive but gzip.`,
    );
  }
  const layout = findLayout(sample, wanted);
  if (layout) return csv(layout);
  throw new Failure(
    `${file} is not a Common or Combined log, JSON Lines or CSV. It starts with ${quoted(lines[0])}.`,
  );
}
