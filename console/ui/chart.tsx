import { useEffect, useRef, useState } from "react";
import UPlot from "uplot";
import { theme } from "../state/preferences.js";
import { useStore } from "../state/store.js";
import { clock, NONE } from "../text/format.js";

const HEIGHT = 130;

export interface Line {
  name: string;
  /** The name of a CSS variable. */
  color: string;
  values: (number | null)[];
}

interface ChartProps {
  title: string;
  /** In milliseconds. */
  times: number[];
  lines: Line[];
  format: (value: number) => string;
}

function optionsOf(box: HTMLElement, colors: string[], format: ChartProps["format"]): UPlot.Options {
  const style = getComputedStyle(box);
  const read = (name: string) => style.getPropertyValue(name);
  const axis = { stroke: read("--muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const series = colors.map((color) => ({
    stroke: read(color),
    fill: `${read(color)}14`,
    width: 1.5,
    points: { show: false },
  }));
  return {
    width: box.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [8, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_plot, _low, high) => [0, high * 1.1 || 1] } },
    axes: [
      { ...axis, size: 24, space: 80, grid: { show: false }, values: (_plot, times) => times.map(clock) },
      {
        ...axis,
        size: 56,
        space: 30,
        grid: { stroke: read("--line"), width: 1 },
        values: (_plot, values) => values.map((value) => (value ? format(value) : "0")),
      },
    ],
    series: [{}, ...series],
  };
}

/** Lines over time. The legend gives the values under the pointer, or else the latest. */
export function Chart({ title, times, lines, format }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<UPlot>();
  const [pointed, setPointed] = useState<number>();
  const colors = lines.map(({ color }) => color).join();
  const look = useStore(theme);

  // A canvas keeps the colours that it was made with, so a new theme needs a new one.
  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const hooks = { setCursor: [({ cursor }: UPlot) => setPointed(cursor.idx ?? undefined)] };
    const made = new UPlot({ ...optionsOf(element, colors.split(","), format), hooks }, undefined, element);
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    setPlot(made);
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [colors, format, look]);

  useEffect(() => {
    if (plot?.series.length === lines.length + 1) plot.setData([times, ...lines.map(({ values }) => values)]);
  }, [plot, times, lines]);

  return (
    <figure className="card chart">
      <figcaption>
        <h2>{title}</h2>
        {lines.map(({ name, color, values }) => {
          const value = values.at(pointed ?? -1) ?? null;
          return (
            <span key={name} className="legend">
              <i style={{ background: `var(${color})` }} />
              {name} <b>{value === null ? NONE : value ? format(value) : 0}</b>
            </span>
          );
        })}
      </figcaption>
      <div ref={box} style={{ height: HEIGHT }} />
    </figure>
  );
}
