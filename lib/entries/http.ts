export { addressKey } from '../http/address';
export { settled } from '../http/ending';
export { type HeaderFormat, headersFor } from '../http/headers';
