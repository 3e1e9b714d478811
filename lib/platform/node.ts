// Node, on the addon where that loads and on wasm elsewhere. What few programs need is loaded late.

import * as hooks from 'node:async_hooks';
import { channel } from 'node:diagnostics_channel';
import { loadAddon } from '../addon';
import { RateLimiterError } from '../common/errors';
import { late } from '../common/late';
import { timers } from '../common/node-timers';
import { NativeEngine } from '../engine/native-engine';
import type { Platform } from './platform';
import { beforeExit, contextCapturer } from './process';

const wasm = late<typeof import('./portable')>(() => require('./portable'));
const targets = late<typeof import('../transport/target')>(() => require('../transport/target'));
const native = late<typeof import('../transport/native')>(() => require('../transport/native'));
const places = late<typeof import('../transport/place')>(() => require('../transport/place'));

export const node: Platform = {
  timers,

  openEngine(settings) {
    const addon = loadAddon();
    return addon instanceof RateLimiterError
      ? wasm().portable.openEngine(settings)
      : new NativeEngine(addon, settings);
  },

  openCodec() {
    const addon = loadAddon();
    return addon instanceof RateLimiterError ? wasm().portable.openCodec() : addon.runCodec;
  },

  nativeDestination(option) {
    const addon = loadAddon();
    if (addon instanceof RateLimiterError) throw addon;
    const [{ readTarget, targetKey }, { NativeTransport }, { placeOfTarget }] = [
      targets(),
      native(),
      places(),
    ];
    const target = readTarget(option);
    return {
      key: targetKey(target),
      place: placeOfTarget(target),
      isDefault: target.isDefault === true,
      keyPrefix: '',
      open: (settings) => new NativeTransport(addon, target, settings),
    };
  },

  beforeExit,
  captureContext: contextCapturer(hooks),
  channel,

  // Only a child with a channel to its parent can be a cluster's worker. PM2 numbers its instances.
  isWorker: () =>
    Number(process.env.NODE_APP_INSTANCE) > 0 ||
    (process.send !== undefined && require('node:cluster').isWorker),
};
