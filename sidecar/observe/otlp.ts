import { ReachError } from "../../protocol/errors.js";

const EXPORTERS = new Map([
  ["http/protobuf", () => import("@opentelemetry/exporter-trace-otlp-proto")],
  ["http/json", () => import("@opentelemetry/exporter-trace-otlp-http")],
]);

let flush: (() => Promise<void>) | undefined;

/** Sends the spans that the binary's own exporter still holds. A host's provider is the host's to flush. */
export const flushSpans = async (): Promise<void> => flush?.().catch(() => undefined);

/** Registers a provider that exports OTLP, if the standard variables ask for one. Only then is the SDK loaded. */
export async function exportSpans(): Promise<void> {
  const read = (name: string) => process.env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;
  const readOtlp = (name: string) => read(`EXPORTER_OTLP_TRACES_${name}`) ?? read(`EXPORTER_OTLP_${name}`);
  const wanted =
    read("TRACES_EXPORTER")
      ?.split(/\s*,\s*/)
      .includes("otlp") ?? readOtlp("ENDPOINT") !== undefined;
  if (!wanted || read("SDK_DISABLED") === "true") return;

  const protocol = readOtlp("PROTOCOL") ?? "http/protobuf";
  const loadExporter = EXPORTERS.get(protocol);
  if (!loadExporter) {
    const fix = "Set it to http/protobuf or http/json, and use the collector's HTTP port (usually 4318).";
    throw new ReachError("SETUP", `OTEL_EXPORTER_OTLP_PROTOCOL is "${protocol}", which is not supported. ${fix}`);
  }
  const [{ trace }, sdk, resources, { OTLPTraceExporter }] = await Promise.all([
    import("@opentelemetry/api"),
    import("@opentelemetry/sdk-trace-base"),
    import("@opentelemetry/resources"),
    loadExporter(),
  ]);
  const resource = resources
    .defaultResource()
    .merge(resources.resourceFromAttributes({ "service.name": "agent-reach" }))
    .merge(resources.detectResources({ detectors: [resources.envDetector] }));
  const spanProcessors = [new sdk.BatchSpanProcessor(new OTLPTraceExporter())];
  const provider = new sdk.BasicTracerProvider({ resource, spanProcessors });
  trace.setGlobalTracerProvider(provider);
  flush = () => provider.forceFlush();
}
