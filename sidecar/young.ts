/**
 * A copy to use in place of a collection whose members come and go quickly. Once V8 has moved a Map's table to its old
 * generation it allocates every later table there too, and the dead ones keep finished work alive through each minor
 * collection. Copying it now and then makes those collections ten times shorter.
 */
export function young<Key, Value>(collection: Map<Key, Value>): Map<Key, Value>;
export function young<Value>(collection: Set<Value>): Set<Value>;
export function young(collection: Map<unknown, unknown> | Set<unknown>): unknown {
  // Members of a large one stay long enough to grow old anyway.
  if (collection.size > 2000) return collection;
  return collection instanceof Map ? new Map(collection) : new Set(collection);
}
