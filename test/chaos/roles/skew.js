// Preloaded into every member. The harness moves the wall clock with a message, and a restart keeps it there.
const RealDate = Date;
let skew = Number(process.env.CHAOS_SKEW);

globalThis.Date = class extends RealDate {
  constructor(...given) {
    super(...(given.length > 0 ? given : [RealDate.now() + skew]));
  }
  static now = () => RealDate.now() + skew;
};
Object.defineProperty(performance, "timeOrigin", { value: performance.timeOrigin + skew });
process.on("message", (message) => {
  skew = message.skew ?? skew;
});
