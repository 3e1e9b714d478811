// Node, on the addon where that loads and on wasm elsewhere. What few programs need is loaded late.

import * as hooks from 'node:async_hooks';
import { channel } from 'node:diagnostics_channel';
import { loadAddon } from '../addon';
import { RateLimiterError } from '../common/errors';
import { timers } from '../common/node-timers';
import { NativeEngine } from '../engine/native-engine';
import type { Platform } from './platform';
import { beforeExit, contextCapturer } from './process';

const loadPortable = (): Platform => require('./portable').portable;

export const node: Platform = {
  timers,

  openEngine(settings) {
    const addon = loadAddon();
    return addon instanceof RateLimiterError
      ? loadPortable().openEngine(settings)
      : new NativeEngine(addon, settings);
  },

  openCodec() {
    const addon = loadAddon();
    return addon instanceof RateLimiterError ? loadPortable().openCodec() : addon.runCodec;
  },

  nativeDestination(option) {
    const addon = loadAddon();
    if (addon instanceof RateLimiterError) throw addon;
    const { readTarget, targetKey }: typeof import('../transport/target') = require('../transport/target');
    const { NativeTransport }: typeof import('../transport/native') = require('../transport/native');
    const { placeOfTarget }: typeof import('../transport/place') = require('../transport/place');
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
