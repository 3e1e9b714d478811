export { addressKey, type HeaderFormat, headersFor, settled } from './http.js';
