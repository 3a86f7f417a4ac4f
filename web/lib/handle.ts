/** What rejects each unfinished call. */
const unfinished = new Set<(error: Error) => void>();
let crash: Error | undefined;

/** Fails all unfinished and later calls, since wasm's memory cannot be trusted after a panic. */
export function reportPanic(message: string): void {
  crash ??= new Error(`the engine stopped, and the page must be loaded again: ${message}`);
  for (const reject of unfinished) reject(crash);
}

/** Makes a call into wasm that a panic cannot leave pending. */
export function guarded<R>(call: () => R | Promise<R>): Promise<R> {
  return new Promise((resolve, reject) => {
    if (crash) throw crash;
    unfinished.add(reject);
    void Promise.resolve()
      .then(call)
      .then(resolve, reject)
      .finally(() => unfinished.delete(reject));
  });
}

/** An object in wasm's memory. Its calls take turns, since Rust lets only one of them change or free it. */
export class Handle<T extends { free(): void }> {
  #latest: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(
    private readonly name: string,
    private readonly inner: T,
  ) {}

  use<R>(call: (inner: T) => R | Promise<R>): Promise<R> {
    if (this.#isClosed) return Promise.reject(new Error(`the ${this.name} is closed`));
    const result = this.#latest.then(() => guarded(() => call(this.inner)));
    // Only the turn is kept, not the result.
    this.#latest = Promise.allSettled([result]).then(() => undefined);
    return result;
  }

  /** Frees it once its calls are done. */
  close(last?: (inner: T) => void): void {
    const free = (inner: T) => {
      last?.(inner);
      inner.free();
    };
    this.use(free).catch(() => undefined);
    this.#isClosed = true;
  }
}
