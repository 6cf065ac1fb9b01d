/** What the subject that acknowledges a delivery says about it. */
export function readAckSubject(subject: string) {
  const tokens = subject.split(".");
  // The longer form has a domain and an account in front.
  const [deliveries = 0, seq = 0, consumerSeq = 0, nanoseconds = 0, behind = 0] = tokens
    .slice(tokens.length === 9 ? 4 : 6)
    .map(Number);
  return { deliveries, seq, consumerSeq, nanoseconds, behind };
}
