import { z } from "zod";

/** Amounts by unit: `tokens`, `input_tokens`, `output_tokens`, or a currency such as `USD`. */
export type Usage = Record<string, number>;
export const usageSchema = z.record(z.string(), z.number());

/** Sums are exact to a billionth of a unit, so that totals do not depend on the order of adding. */
export const toBillionths = (amount: number): bigint =>
  BigInt(Math.trunc(amount)) * 1_000_000_000n + BigInt(Math.round((amount % 1) * 1e9));

export const fromBillionths = (billionths: bigint): number => Number(`${billionths}e-9`);

export function addUsage(total: Usage | undefined, more: Usage): Usage {
  const sum = { ...total };
  for (const [unit, amount] of Object.entries(more)) {
    sum[unit] = fromBillionths(toBillionths(sum[unit] ?? 0) + toBillionths(amount));
  }
  return sum;
}

const count = z.number().int().min(0).optional();

/** What an agent reports. Each report adds to the earlier ones. */
export const usageReportSchema = z
  .strictObject({
    tokens: count,
    input_tokens: count,
    output_tokens: count,
    cost: z.number().min(0).max(1e12).optional(),
    currency: z
      .string()
      .regex(/^[A-Za-z]{3}$/, "must be a three-letter code, such as USD or CNY")
      .default("USD"),
  })
  .transform(({ cost, currency, tokens, input_tokens, output_tokens }): Usage => {
    const total = tokens ?? (input_tokens ?? 0) + (output_tokens ?? 0);
    const amounts = { tokens: total, input_tokens, output_tokens, [currency.toUpperCase()]: cost };
    return Object.fromEntries(Object.entries(amounts).filter((entry): entry is [string, number] => Boolean(entry[1])));
  });

export interface Budget {
  amount: number;
  unit: string;
}

export const budgetSchema = z.string().transform((text, context): Budget => {
  const [, amount, unit] = /^(\d{1,15}(?:\.\d+)?)\s*(tokens|[a-z]{3})$/i.exec(text.trim()) ?? [];
  if (unit) return { amount: Number(amount), unit: unit.length === 3 ? unit.toUpperCase() : "tokens" };
  context.addIssue(`"${text}" is not a budget. Write it like 5USD or 20000tokens`);
  return z.NEVER;
});
