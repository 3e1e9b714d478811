import type { FastifyInstance, FastifyPluginAsync, HookHandlerDoneFunction } from 'fastify';
import fastifyPlugin from 'fastify-plugin';
import { misuse } from '../common/errors';
import { choice, defined, fields } from '../common/input';
import { Warnings } from '../common/warnings';
import Limiter from '../entries/index';
import { addressKey as keyOfAddress } from '../http/address';
import { type OpenedLimits, openLimits } from '../http/limit-list';
import { LIMIT_OPTIONS, storeOptionsOf } from '../http/limiters';
import { isQuota } from '../http/meters';
import { GATE_OPTIONS } from '../http/options';
import { atStartUp } from '../http/own-counts';
import { policyOf } from '../limiter/mount';
import type { Decision, Permit, RateLimiter } from '../public';
import { RULE_OPTIONS } from '../rules/algorithms';
import {
  type ConcurrencyHook,
  type ConcurrencyOptions,
  type Hook,
  type HookOptions,
  makeConcurrencyHook,
  makeHook,
} from './fastify-hook';

declare module 'fastify' {
  interface FastifyRequest {
    /** The decision of the last rate limit that the request met. */
    rateLimit?: Decision;
    /** One decision per entry of the last `limits` that the request met. */
    rateLimits?: Decision[];
    /** The permit of the last concurrency limit that the request met. */
    permit?: Permit;
  }
  // Inherited, because @fastify/rate-limit declares the same field, and two declarations must be equal.
  interface FastifyContextConfig extends RouteLimitConfig {}
}

interface RouteLimitConfig {
  /** The route's own limit or settings, or `false` for none. */
  rateLimit?: plugin.RouteLimitOptions | false;
}

// If an app also has @fastify/rate-limit, that package's type for the field wins, so it must accept our options.
declare module '@fastify/rate-limit' {
  interface RateLimitOptions extends Omit<plugin.RouteLimitOptions, 'store' | 'ipv6Subnet'> {
    // biome-ignore lint/suspicious/noExplicitAny: no other type is both its class and our string
    store?: any;
  }
}

type Settings = plugin.RouteLimitOptions;
type Stage = (typeof STAGES)[number];
type RouteConfig = { rateLimit?: unknown } & Record<symbol, unknown>;

const STAGES = ['onRequest', 'preParsing', 'preValidation', 'preHandler'] as const;
const LIMIT_FIELDS = ['limiter', 'limits', 'limit', 'windowInSeconds', 'windows'];
/** These belong to the plugin's limit, so a route with a limit of its own does not inherit them. */
const LIMIT_TERMS = [...LIMIT_FIELDS, 'limitFor', 'calendarFor', ...RULE_OPTIONS];
const ROUTE_OPTIONS = [...GATE_OPTIONS, 'hook'];
/** `register` passes its own options on to the plugin. */
const PLUGIN_OPTIONS = [...ROUTE_OPTIONS, 'global', 'logLevel', 'logSerializers'];
/** Where registrations nest, the innermost alone applies a route's own limit. */
const OWNER = Symbol('sliding-limiter owner');

function atStage(stage: Stage, hook: Hook): Hook {
  if (stage !== 'preParsing') return hook;
  const withPayload = (
    ...[request, reply, _payload, done]: [never, never, unknown, HookHandlerDoneFunction]
  ) => hook(request, reply, done);
  return withPayload as unknown as Hook;
}

/**
 * `reply.callNotFound()` runs the preHandler hooks again, as for an unknown URL. So only the first wrapped hook
 * that a request meets is run. An exempt route wraps `undefined`, which counts as that first hook.
 */
function oncePerRequest(): (hook: Hook | undefined) => Hook {
  const met = new WeakSet<object>();
  return (hook) => (request, reply, done) => {
    const isFirst = !met.has(request);
    met.add(request);
    if (isFirst && hook) hook(request, reply, done);
    else done();
  };
}

const without = (settings: Settings, omitted: readonly string[]): Settings =>
  Object.fromEntries(Object.entries(settings).filter(([field]) => !omitted.includes(field)));

/** The settings that routes' own limits inherit from a limiter that the user made. */
function inheritedFrom({ limiter, limits }: Settings): Settings {
  const windows = isQuota(limiter) ? undefined : policyOf(limiter)?.windows;
  return {
    ...storeOptionsOf(Array.isArray(limits) ? limits.find((entry) => entry?.limiter)?.limiter : limiter),
    windowInSeconds: windows?.length === 1 ? windows[0].seconds : undefined,
  };
}

/** The plugin's `limits`, renamed so that one route has its own counts. */
function entriesFor(route: string, limits: Settings['limits']): Settings['limits'] {
  if (!Array.isArray(limits)) return limits;
  return limits.map((entry) => (entry?.name ? { ...entry, name: `${entry.name} ${route}` } : entry));
}

/** Whether the user has made every limiter that the settings need. */
function hasUserLimiters({ limiter, limits }: Settings): boolean {
  return Array.isArray(limits) ? limits.every((entry) => entry?.limiter) : Boolean(limiter);
}

/** One registration of the plugin: its global limit, and the limits that routes set. */
class Limits {
  readonly stage: Stage;
  readonly #options: Settings;
  readonly #opened: OpenedLimits[] = [];
  readonly #warnings = new Warnings();
  readonly #shared: readonly RateLimiter[] | undefined;
  /** A second copy of the global limit, for routes whose `dryRun` differs from the plugin's. */
  #otherModeLimiters: readonly RateLimiter[] | undefined;
  readonly #global: Hook | undefined;
  readonly #routeHooks = new WeakMap<object, Map<string, Hook>>();

  constructor(options: plugin.RateLimitOptions) {
    this.stage = choice('hook', options.hook, STAGES);
    const { limiter, limits, limit, windows } = options;
    this.#options = { ...inheritedFrom(options), ...defined(options) };
    // A limit that is given as undefined, as by an unset variable, must fail and not vanish.
    const hasLimit = options.global === true || LIMIT_FIELDS.some((field) => field in options);
    const isGlobal = choice('global', options.global, [true, false]) && hasLimit;
    // If the user made the limiters, the store's options apply only to the routes' own limits.
    if (hasUserLimiters(options)) this.#shared = this.#open({ limiter, limits, limit, windows });
    else if (isGlobal) this.#shared = this.#open(options);
    if (isGlobal && this.#shared) this.#global = makeHook(this.#shared, options, this.#warnings);
  }

  /** The route's hook and the stage at which it runs. */
  forRoute(method: string | string[], url: string, config: RouteConfig): [Hook | undefined, Stage] {
    const option = config.rateLimit;
    if (option === undefined || option === false)
      return [option === false ? undefined : this.#global, this.stage];
    const own: Settings = defined(fields('config.rateLimit', option, ROUTE_OPTIONS));
    // Fastify copies a GET route for HEAD, and a prefixed route with a trailing slash. The copies share one hook.
    const path = url.replace(/(.)\/$/, '$1');
    const routes = [method].flat().map((one) => `${one === 'HEAD' ? 'GET' : one} ${path}`);
    const known = this.#routeHooks.get(option as object) ?? new Map<string, Hook>();
    this.#routeHooks.set(option as object, known);
    const hook = known.get(routes[0]) ?? this.#makeRouteHook(own, routes[0]);
    for (const route of routes) known.set(route, hook);
    return [hook, choice('hook', own.hook ?? this.stage, STAGES)];
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.map((opened) => opened.close()));
  }

  #makeRouteHook(own: Settings, route: string): Hook {
    const { name, limit, windowInSeconds, limits } = this.#options;
    const inherited = without(this.#options, LIMIT_TERMS);
    const setsLimit = LIMIT_FIELDS.some((field) => field in own);
    if (!setsLimit && this.#shared) {
      const stray = LIMIT_OPTIONS.find((option) => own[option as keyof Settings] !== undefined);
      if (stray) throw misuse(`${stray} needs a limit of the route's own; set limit beside it`);
      const settings = { ...this.#options, ...own };
      if (hasUserLimiters(settings) || !settings.dryRun === !this.#options.dryRun)
        return makeHook(this.#shared, settings, this.#warnings);
      this.#otherModeLimiters ??= this.#open(settings);
      return makeHook(this.#otherModeLimiters, settings, this.#warnings);
    }
    const defaults =
      (own.windows ?? own.limits)
        ? {}
        : setsLimit
          ? { limit, windowInSeconds }
          : { ...this.#options, limits: entriesFor(route, limits) };
    const settings = { ...inherited, ...defaults, name: name ? `${name} ${route}` : route, ...own };
    const hook = makeHook(this.#open(hasUserLimiters(own) ? own : settings), settings, this.#warnings);
    return (request, reply, done) => {
      const config = request.routeOptions.config as unknown as RouteConfig;
      config[OWNER] ??= this;
      if (config[OWNER] === this) hook(request, reply, done);
      else done();
    };
  }

  #open(settings: Settings): readonly RateLimiter[] {
    const opened = atStartUp(() => openLimits(Limiter, settings));
    this.#opened.push(opened);
    return opened.limiters;
  }
}

async function register(app: FastifyInstance, options: plugin.RateLimitOptions): Promise<void> {
  const limits = new Limits(fields('options', options, PLUGIN_OPTIONS));
  const seen = Symbol('sliding-limiter seen');
  const once = limits.stage === 'preHandler' ? oncePerRequest() : (hook: Hook | undefined) => hook;
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  if (!app.hasRequestDecorator('rateLimits')) app.decorateRequest('rateLimits', undefined);
  app.addHook('onClose', () => limits.close());

  // On the route itself the limit runs after the route's other hooks, such as authentication.
  app.addHook('onRoute', (route) => {
    const config = { ...route.config, [seen]: true, [OWNER]: limits };
    const [limit, stage] = limits.forRoute(route.method, route.url, config);
    const hook = once(limit);
    route.config = config;
    if (hook) route[stage] = [route[stage] ?? [], atStage(stage, hook)].flat() as never;
  });

  // Unknown URLs, and routes that were declared before the plugin loaded, must not go unlimited.
  const limitUnseen: Hook = (request, reply, done) => {
    const { config, method, url = '' } = request.routeOptions;
    if ((config as unknown as RouteConfig)[seen]) return done();
    const [limit, stage] = limits.forRoute(method, url, config as unknown as RouteConfig);
    if (stage !== limits.stage)
      throw misuse(`${url} sets its own hook, so await the plugin's register before it`);
    const hook = once(limit);
    if (hook) hook(request, reply, done);
    else done();
  };
  app.addHook(limits.stage as 'onRequest', atStage(limits.stage, limitUnseen));
}

/** A hook that bounds the requests that each client has under way. A permit is freed however its response ends. */
function concurrencyLimit(options: plugin.ConcurrencyLimitOptions): ConcurrencyHook {
  return atStartUp(() => makeConcurrencyHook(options));
}

const namedExports = { addressKey: keyOfAddress, concurrencyLimit };
const plugin: FastifyPluginAsync<plugin.RateLimitOptions> & typeof namedExports = Object.assign(
  fastifyPlugin(register, { fastify: '5.x', name: 'sliding-limiter' }),
  namedExports,
);

declare namespace plugin {
  export interface RouteLimitOptions extends HookOptions {
    /** When to decide. Default `'onRequest'`; a later one sees what authentication found. */
    hook?: Stage | undefined;
  }

  export interface RateLimitOptions extends RouteLimitOptions {
    /** False limits only the routes that have `config.rateLimit`. */
    global?: boolean | undefined;
  }

  export type ConcurrencyLimitOptions = ConcurrencyOptions;
}

export = plugin;
