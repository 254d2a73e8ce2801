// Caches of computed values, and two helpers for collections.

export function once<T>(compute: () => T): () => T {
  let known: { value: T } | undefined;
  return () => (known ??= { value: compute() }).value;
}

/** Remembers the results for the last few lists of arguments, which it compares by identity. */
export function recent<Args extends unknown[], T>(compute: (...args: Args) => T, limit = 4): (...args: Args) => T {
  const known: { args: Args; value: T }[] = [];
  return (...args) => {
    const hit = known.find((entry) => entry.args.every((arg, at) => arg === args[at]));
    if (hit) return hit.value;
    const value = compute(...args);
    known.unshift({ args, value });
    known.length = Math.min(known.length, limit);
    return value;
  };
}

/** The entry of `key`, which is made if there is none. */
export function entry<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export function sum<T>(items: readonly T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}
