import fc from "fast-check";
import { expect, test } from "vitest";
import { parseInput } from "../../protocol/errors.js";
import { scheduleSchema, Timetable } from "../../protocol/schedule.js";

const ticks = (schedule, from, count) => {
  const timetable = new Timetable(schedule, 0);
  let time = Date.parse(from);
  return Array.from({ length: count }, () => {
    time = timetable.next(time);
    return new Date(time).toISOString().slice(5, 16);
  });
};

test("cron follows its time zone through clock changes", () => {
  expect(ticks({ cron: "0 9 * * 1-5", timezone: "Asia/Shanghai" }, "2027-01-01T02:00Z", 2)).toEqual([
    "01-04T01:00",
    "01-05T01:00",
  ]);
  const timezone = "America/New_York";
  expect(ticks({ cron: "30 2 * * *", timezone }, "2027-03-13T12:00Z", 2)).toEqual(["03-14T07:00", "03-15T06:30"]);
  expect(ticks({ cron: "30 1 * * *", timezone }, "2027-11-06T12:00Z", 2)).toEqual(["11-07T05:30", "11-08T06:30"]);
});

test("the latest tick is the one that stepping through them all ends on", () => {
  const schedule = fc.constantFrom(
    { every: 3_600_000 },
    { every: 86_400_000 },
    { cron: "0 */6 * * *" },
    { cron: "30 1 * * *", timezone: "America/New_York" },
  );
  const start = Date.parse("2027-11-04T00:00Z");
  const property = fc.property(schedule, fc.nat(3 * 86_400_000), fc.nat(3 * 86_400_000), (given, offset, span) => {
    const timetable = new Timetable(given, start);
    const [after, now] = [start + offset, start + offset + span];
    let last;
    for (let tick = timetable.next(after); tick <= now; tick = timetable.next(tick)) last = tick;
    expect(timetable.latest(after, now)).toBe(last);
  });
  fc.assert(property, { seed: 5, numRuns: 60 });
});

test.each([
  [{ cron: "0 0 9 * * *" }, /cron: needs five fields/],
  [{ cron: "0 25 * * *" }, /cron: .*25/],
  [{ cron: "0 0 31 2 *" }, /never comes/],
  [{ cron: "0 9 * * *", timezone: "Beijing" }, /timezone: .*Asia\/Shanghai/],
  [{ every: 60 }, /every: 60 has no unit/],
  [{ every: "10ms" }, /at least 1s/],
  [{ every: "1h", cron: "0 9 * * *" }, /either cron or every/],
  [{ every: "1h", workflow: "w" }, /either capability or workflow/],
  [{ every: "1h", until: "completed", overlap: "allow" }, /overlap: .*until/],
])("%j is refused with its cause", (fields, message) => {
  expect(() => parseInput(scheduleSchema, { name: "s", capability: "c", ...fields }, "The schedule")).toThrow(message);
});
