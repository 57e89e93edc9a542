// Amounts in US dollars, written and read as the command line does.

import type { Today } from "../wire/types";

const MOST_DOLLARS = 1e6;
/** The daemon counts in millionths of a dollar, so a smaller budget would round to zero. */
const LEAST_DOLLARS = 0.5e-6;
const EXAMPLE = "give an amount in US dollars, such as 5 or 0.50";

export const ESTIMATE = "the agents' estimate at API prices";

/** Formats an amount. One that would round to zero is shown as `<$0.01`. */
export function dollars(amount: number): string {
  return amount > 0 && amount < 0.005 ? "<$0.01" : `$${amount.toFixed(2)}`;
}

export function describeToday({ costUsd, budgetUsd }: Today): string {
  return `${dollars(costUsd)}${budgetUsd === undefined ? "" : ` of ${dollars(budgetUsd)}`} today`;
}

/** Reads a budget such as `5`, `$0.50` or `12 USD`. The error is a message for the user. */
export function parseBudget(text: string): number {
  const refusal = (cause: string): Error => new Error(`${cause}; ${EXAMPLE}`);
  const number = text.replace(/usd\s*$/i, "").replace(/^[$\s]+|[$\s]+$/g, "");
  if (number.includes(",")) {
    throw refusal("a comma can mean cents or thousands, so use a point or nothing");
  }
  if (!/^[+-]?(\d+\.?\d*|\.\d+)$/.test(number)) throw refusal(`"${text}" is not an amount`);
  const amount = Number(number);
  if (amount < LEAST_DOLLARS) throw refusal("a budget must be above zero");
  if (amount > MOST_DOLLARS) throw refusal(`a budget is at most $${MOST_DOLLARS}`);
  return amount;
}
