import { late } from '../common/late';
import { node } from '../platform/node';
import { concurrencyLimiterOn } from './limiter';

const redis = late<typeof import('./redis')>(() => require('./redis'));

export const ConcurrencyLimiter = concurrencyLimiterOn(
  node,
  (context) => new (redis().RedisPermits)(context),
);
