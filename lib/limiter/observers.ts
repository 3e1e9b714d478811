// Who hears of a limiter's decisions and outages: its counters, its listeners and `diagnostics_channel`.

import type { DenialTracker } from '../denials/tracker';
import { chargeOf } from '../model/decision';
import type { Policy } from '../model/policy';
import type { DiagnosticsChannel, Platform } from '../platform/platform';
import type { Alert, Decision, QuotaEvents, RateLimiterError } from '../public';
import type { AlertWatcher } from '../store/store';
import { Listeners, QUOTA_EVENTS } from './events';

type Channels = Record<keyof QuotaEvents, DiagnosticsChannel>;

export class Observers {
  readonly listeners: Listeners;
  readonly tally = { allowed: 0, denied: 0, degraded: 0 };
  readonly #policy: Policy;
  denials: DenialTracker | undefined;
  alerts: AlertWatcher | undefined;
  readonly #channels: Channels;

  constructor(platform: Platform, policy: Policy, listeners = new Listeners()) {
    this.listeners = listeners;
    this.#policy = policy;
    const channels = QUOTA_EVENTS.map((event) => [event, platform.channel(`sliding-limiter:${event}`)]);
    this.#channels = Object.fromEntries(channels);
  }

  decided(id: string, cost: number, decision: Decision): Decision {
    const { tally } = this;
    const { name } = this.#policy;
    if (decision.degraded) tally.degraded++;
    if (decision.allowed) tally.allowed++;
    else tally.denied++;
    if (!decision.allowed) this.denials?.add(id);
    const startedBlock = !decision.allowed && chargeOf(decision).startedBlock;
    if (this.listeners.hearDecisions || this.#channels.decision.hasSubscribers) {
      this.#tell('decision', { name, id, cost, decision });
    }
    if (startedBlock)
      this.#tell('blocked', { name, id, untilMs: (this.#policy.clock ?? Date.now)() + this.#policy.blockMs });
    return decision;
  }

  degraded(error: RateLimiterError): boolean {
    this.#channels.degraded.publish({ name: this.#policy.name, error });
    return this.listeners.emit('degraded', error);
  }

  recovered(): void {
    this.#channels.recovered.publish({ name: this.#policy.name });
    this.listeners.emit('recovered');
  }

  onRecovery(task: () => unknown): void {
    this.listeners.add('recovered', task, false);
  }

  get hearsAlerts(): boolean {
    return this.listeners.hearAlerts || this.#channels.alert.hasSubscribers;
  }

  alerted(alert: Alert): void {
    this.#tell('alert', alert);
  }

  #tell(event: 'decision' | 'blocked' | 'alert', message: object): void {
    this.#channels[event].publish(message);
    this.listeners.emit(event, message);
  }
}
