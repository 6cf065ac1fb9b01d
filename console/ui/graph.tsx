import { Graph as Layout, layout } from "@dagrejs/dagre";
import {
  Background,
  Controls,
  type Edge,
  Handle,
  type Node,
  type NodeProps,
  Position,
  ReactFlow,
  useReactFlow,
  useViewportStore,
} from "@xyflow/react";
import { type ReactNode, useEffect, useMemo } from "react";
import { t } from "../text/translate.js";
import type { Tone } from "./badge.js";

const SIZE = { width: 184, height: 54 };
const FIT = { padding: { x: 48, y: 20 }, maxZoom: 1.1 };
/** A layout higher than this gets a higher frame. */
const TALL = 380;

export interface Box {
  id: string;
  title: string;
  note: ReactNode;
  tone: Tone;
  href?: string;
  selected?: boolean;
}

export interface Arrow {
  from: string;
  to: string;
  label?: string;
  tone?: Tone;
  /** Drawn as moving dashes. */
  flowing?: boolean;
  width?: number;
}

interface GraphProps {
  name: string;
  boxes: Box[];
  arrows: Arrow[];
  /** Labels need more than the default. */
  arrowLength?: number;
}

function BoxView({ data: { box } }: NodeProps<Node<{ box: Box }>>) {
  return (
    <a className={`box nopan ${box.tone}`} href={box.href} title={box.title} aria-current={box.selected}>
      <Handle type="target" position={Position.Left} isConnectable={false} />
      <strong>{box.title}</strong>
      <small>{box.note}</small>
      <Handle type="source" position={Position.Right} isConnectable={false} />
    </a>
  );
}
const NODE_TYPES = { box: BoxView };

type Shape = [ids: string[], pairs: [string, string][]];

/** Left to right along the arrows. Boxes that no arrow touches fill a grid beside the rest. */
function place([ids, pairs]: Shape, arrowLength: number): Map<string, { x: number; y: number }> {
  const linked = new Set(pairs.flat());
  // Dagre keeps its nodes in plain objects, so it gets numbers in place of users' names.
  const keys = new Map([...linked].map((id, at) => [id, `n${at}`]));
  const graph = new Layout().setGraph({ rankdir: "LR", nodesep: 16, ranksep: arrowLength });
  for (const key of keys.values()) graph.setNode(key, { ...SIZE });
  for (const [from, to] of pairs) graph.setEdge(keys.get(from) ?? "", keys.get(to) ?? "", {});
  if (linked.size > 0) layout(graph);
  const places = new Map(
    [...keys].map(([id, key]) => [id, { x: Number(graph.node(key).x), y: Number(graph.node(key).y) }]),
  );

  const lone = ids.filter((id) => !linked.has(id));
  const [across, down] = [SIZE.width + 16, SIZE.height + 16];
  const left = Math.max(0, ...[...places.values()].map(({ x }) => x + across + 32));
  const height = Math.max(0, ...[...places.values()].map(({ y }) => y));
  const rows = Math.max(Math.ceil(height / down), Math.ceil(Math.sqrt(lone.length)));
  for (const [at, id] of lone.entries()) {
    places.set(id, { x: left + Math.floor(at / rows) * across, y: SIZE.height / 2 + (at % rows) * down });
  }
  return places;
}

function FitOnChange({ shape }: { shape: string }) {
  const { fitView } = useReactFlow();
  const size = useViewportStore(({ width, height }) => `${width} ${height}`);
  useEffect(() => {
    void fitView(FIT);
  }, [shape, size, fitView]);
  return null;
}

/** Boxes move only when the set of boxes or arrows changes, so live figures do not make the picture jump. */
export function Graph({ name, boxes, arrows, arrowLength = 56 }: GraphProps) {
  const shape = JSON.stringify([boxes.map(({ id }) => id).sort(), arrows.map(({ from, to }) => [from, to]).sort()]);
  const places = useMemo(() => place(JSON.parse(shape), arrowLength), [shape, arrowLength]);
  const nodes = boxes.map(
    (box): Node => ({
      id: box.id,
      type: "box",
      position: places.get(box.id) ?? { x: 0, y: 0 },
      data: { box },
      ...SIZE,
      measured: SIZE,
    }),
  );
  const height = Math.max(0, ...nodes.map(({ position }) => position.y));
  const edges = arrows.map(
    ({ from, to, label, tone = "quiet", flowing, width = 1.5 }): Edge => ({
      id: JSON.stringify([from, to]),
      source: from,
      target: to,
      label,
      animated: flowing,
      className: tone,
      style: { strokeWidth: width },
    }),
  );
  return (
    <section className={height > TALL ? "graph tall" : "graph"} aria-label={name}>
      <ReactFlow
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        fitView
        fitViewOptions={FIT}
        minZoom={0.1}
        nodesDraggable={false}
        nodesConnectable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        zoomOnScroll={false}
        preventScrolling={false}
        panActivationKeyCode={null}
        ariaLabelConfig={{
          "controls.zoomIn.ariaLabel": t("Zoom in"),
          "controls.zoomOut.ariaLabel": t("Zoom out"),
          "controls.fitView.ariaLabel": t("Fit to view"),
        }}
      >
        <Background gap={20} />
        <Controls showInteractive={false} fitViewOptions={FIT} />
        <FitOnChange shape={shape} />
      </ReactFlow>
    </section>
  );
}
