import { useEffect, useState } from "react";

const HOLD_MS = 1500;

/** Keeps live rows in their places for a moment after `hold`, so that none slips away from under a pointer. */
export function useSteadyRows<Row>(rows: Row[], keyOf: (row: Row) => string) {
  const [held, setHeld] = useState<{ rows: Row[]; view: string }>();
  useEffect(() => {
    const timer = held && setTimeout(setHeld, HOLD_MS, undefined);
    return () => clearTimeout(timer);
  }, [held]);
  const fresh = new Map(rows.map((row) => [keyOf(row), row]));
  const shown = held?.view === location.hash ? held.rows.map((row) => fresh.get(keyOf(row)) ?? row) : rows;
  return { shown, hold: () => setHeld({ rows: shown, view: location.hash }) };
}
