import type { Journey } from "../../../protocol/reports.js";
import { findHop, useJourney } from "../../api/journey.js";
import { hasEnded } from "../../api/types.js";
import { linkTo, linkWith, useRoute } from "../../state/route.js";
import { count, duration, moment, usage } from "../../text/format.js";
import { t } from "../../text/translate.js";
import { Badge } from "../../ui/badge.js";
import { Card, Page, Panel } from "../../ui/layout.js";
import { Id } from "../../ui/links.js";
import { Loaded } from "../../ui/states.js";
import { Summary } from "../../ui/summary.js";
import { HopDetails } from "./hop.js";
import { Waterfall } from "./waterfall.js";

function Story({ journey, selected }: { journey: Journey; selected: string | undefined }) {
  const { totals, diagnosis } = journey;
  return (
    <>
      <Summary
        pairs={[
          [t("State"), <Badge key="state" state={journey.state} />],
          [t("Started"), moment(journey.started_at)],
          [t("Duration"), duration(journey.duration_ms)],
          [t("Hops"), count(totals.hops)],
          [t("Attempts"), count(totals.attempts)],
          [t("Cost"), usage(totals.usage)],
        ]}
      />
      {diagnosis && (
        <p className={`callout ${hasEnded(journey.state) ? "bad" : "warn"}`}>
          <span>{diagnosis.text}</span>
          {diagnosis.hop !== selected && <a href={linkWith({ hop: diagnosis.hop })}>{t("Show this hop")}</a>}
        </p>
      )}
      <Card flush>
        <Waterfall journey={journey} selected={selected ?? journey.focus} />
      </Card>
      {!journey.sampled && (
        <p className="muted">{t("This trace was not sampled, so calls that succeeded at once are missing.")}</p>
      )}
      {journey.omitted > 0 && (
        <p className="muted">{t("{n} hops of this very large trace are left out.", { n: count(journey.omitted) })}</p>
      )}
    </>
  );
}

export function JourneyPage({ id }: { id: string }) {
  const query = useJourney(id);
  const hop = findHop(query.data, useRoute().params.hop);
  return (
    <Page
      title={
        <>
          <a href={linkTo("traces")}>{t("Traces")}</a> / {query.data?.hops[0]?.capability ?? t("Find by id")}
        </>
      }
      note={<Id id={query.data?.trace_id ?? id} />}
      panel={
        hop && (
          <Panel key={hop.id} title={hop.step ?? hop.capability} param="hop">
            <HopDetails hop={hop} />
          </Panel>
        )
      }
    >
      <Loaded query={query}>{(journey) => <Story journey={journey} selected={hop?.id} />}</Loaded>
    </Page>
  );
}
