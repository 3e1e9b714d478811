export type { FetchLimit, FetchStats, LimitedFetch, LimitedFetchOptions } from './fetch.js';
export { limitedFetch } from './fetch.js';
