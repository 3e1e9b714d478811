// A connection that a node-redis pool or Sentinel client lends for the length of a task.

export class Lease<Member> {
  isGranted = false;
  inFlight = 0;
  /** Resolves once the connection is back, or was refused. */
  readonly ended: Promise<unknown>;
  readonly #member: Promise<Member>;
  #release = () => {};

  constructor(borrow: (task: (member: Member) => Promise<void>) => Promise<unknown>) {
    let ended!: Promise<unknown>;
    this.#member = new Promise((grant, refuse) => {
      const hold = (member: Member) =>
        new Promise<void>((release) => {
          this.#release = release;
          grant(member);
        });
      ended = borrow(hold).catch(refuse);
    });
    this.ended = ended;
  }

  /** The connection goes back once its last command has settled. */
  async use(send: (member: Member) => Promise<unknown>): Promise<unknown> {
    this.inFlight++;
    try {
      const member = await this.#member;
      this.isGranted = true;
      return await send(member);
    } finally {
      if (--this.inFlight === 0) this.#release();
    }
  }
}
