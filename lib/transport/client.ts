// The transport over the app's own client, which it never closes or reconfigures.

import type { Timers } from '../common/timers';
import type { Input } from '../protocol/calls';
import type { Codec } from '../protocol/codec';
import type { Bridge } from './clients/bridge';
import { FIRST_KEY, readCommands } from './clients/command';
import { Decoder } from './clients/decoder';
import { PrimaryFinder } from './clients/primary-finder';
import { type Pipeline, ServerQueue } from './clients/server-queue';
import type {
  CallReceiver,
  LinkWatcher,
  Receiver,
  SendOptions,
  Transport,
  TransportSettings,
} from './transport';

export class ClientTransport implements Transport {
  readonly topology: Transport['topology'];
  readonly resends = true;
  readonly #route: PrimaryFinder;
  readonly #timers: Timers;
  readonly #settings: TransportSettings;
  /** By address, so that one dead shard affects only its own keys. */
  readonly #servers = new Map<string, ServerQueue>();
  #watcher: LinkWatcher | undefined;

  constructor(bridge: Bridge, timers: Timers, settings: TransportSettings) {
    this.topology = bridge.topology;
    this.#route = new PrimaryFinder(bridge, timers, () => {
      for (const server of this.#servers.values()) server.noteDisconnection();
    });
    this.#timers = timers;
    this.#settings = settings;
  }

  get isHealthy(): boolean {
    for (const server of this.#servers.values()) if (!server.isHealthy) return false;
    return true;
  }

  send(commands: Uint8Array, { maxWaitMs, isUrgent = false }: SendOptions, receiver: Receiver): void {
    const deadline = this.#timers.now() + maxWaitMs;
    const pipelines = new Map<string, Pipeline>();
    for (const [index, command] of readCommands(commands).entries()) {
      const address = this.#route.serverOf(command[FIRST_KEY]);
      const pipeline = pipelines.get(address) ?? { receiver, deadline, isUrgent, indexes: [], commands: [] };
      pipelines.set(address, pipeline);
      pipeline.indexes.push(index);
      pipeline.commands.push(command);
    }
    for (const [address, pipeline] of pipelines) this.#server(address).send(pipeline);
  }

  sendCalls(codec: Codec, calls: Input, options: SendOptions, receiver: CallReceiver): void {
    const { numbers, bytes } = codec.encode(calls);
    this.send(bytes, options, new Decoder(codec, numbers, receiver));
  }

  reconnect(address: string): void {
    const key = this.#servers.get(address)?.key;
    if (key !== undefined) void this.#route.findPrimary(key);
  }

  watch(watcher: LinkWatcher | undefined): void {
    this.#watcher = watcher;
    for (const server of this.#servers.values()) server.watch(watcher);
  }

  close(): void {
    for (const server of this.#servers.values()) server.close();
    this.#route.close();
  }

  #server(address: string): ServerQueue {
    const known = this.#servers.get(address);
    if (known) return known;
    const { timeoutMs, onRecovery } = this.#settings;
    const server = new ServerQueue(address, this.#route, this.#timers, {
      timeoutMs,
      onRecovery: () => this.isHealthy && onRecovery(),
    });
    server.watch(this.#watcher);
    this.#servers.set(address, server);
    return server;
  }
}
