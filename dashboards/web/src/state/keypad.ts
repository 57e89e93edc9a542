// A MacroPad over Web Serial: key i focuses pane i, and its LED is that pane's dot.

import { colourOf } from "../ui/Dot";
import { create } from "zustand";
import type { Activity } from "../wire/types";
import { rowOf, useDaemon } from "./daemon";
import { focusPaneAt, MOST_PANES, useLayout } from "./layout";
import { messageOf, toast } from "./toasts";

const ADAFRUIT = 0x239a;
const BREATH_MS = 2000;
const LONGEST_LINE = 256;

/**
 * The LED for each state. One with a `floor` pulses between full brightness and that percentage.
 */
const LIGHTS: Record<Activity, { colour: string; floor?: number }> = {
  error: { colour: "FF0000" },
  asking: { colour: "FF8000", floor: 10 },
  working: { colour: "00FFFF", floor: 50 },
  background: { colour: "2800FF", floor: 40 },
  unread: { colour: "00FF00" },
  idle: { colour: "273027" },
  closed: { colour: "273027" },
};

interface Keypad {
  stage: "none" | "greeting" | "ready";
  keys: number;
  disconnect?(): void;
}

export const useKeypad = create<Keypad>(() => ({ stage: "none", keys: 0 }));

export const hasSerial = (): boolean => "serial" in navigator;

export async function chooseKeypad(): Promise<void> {
  const filters = [{ usbVendorId: ADAFRUIT }];
  // `requestPort` rejects when the user closes the chooser.
  const port = await navigator.serial.requestPort({ filters }).catch(() => undefined);
  if (port) await drive(port);
}

/** Connects to a keypad that was chosen before, now and whenever it is plugged in. */
export async function watchKeypad(): Promise<void> {
  if (!hasSerial()) return;
  // Ignore a failure, since another tab may have the port open.
  const resume = (port: SerialPort): void => void drive(port).catch(() => {});
  navigator.serial.addEventListener("connect", ({ target }) => resume(target as SerialPort));
  (await navigator.serial.getPorts()).slice(0, 1).forEach(resume);
}

async function drive(port: SerialPort): Promise<void> {
  if (useKeypad.getState().stage !== "none") return;
  await port.open({ baudRate: 115_200 });
  const [reader, writer] = [port.readable?.getReader(), port.writable?.getWriter()];
  if (!reader || !writer) return port.close();
  const sendLine = (line: string): Promise<void> =>
    writer.write(new TextEncoder().encode(`${line}\n`)).catch(() => {});

  let version = 0;
  let lit: string[] = [];
  const light = (): void => {
    for (let index = 0; index < useKeypad.getState().keys; index++) {
      const line = lightFor(index, version);
      if (lit[index] !== line) void sendLine((lit[index] = line));
    }
  };
  const onLine = (line: string): void => {
    const [word, first, second] = line.trim().split(" ");
    if (word === "HELLO" || word === "PONG") {
      version = Number(first);
      lit = [];
      useKeypad.setState({ stage: "ready", keys: Math.min(Number(second) || 0, MOST_PANES) });
      light();
    } else if (word === "K" && second === "1" && Number(first) >= 0) focusPaneAt(Number(first));
    else if (word === "ERR") toast(`The keypad says: ${line.slice(4)}`, true);
  };

  let unwanted = false;
  const darken = (): Promise<void> => sendLine("R");
  const disconnect = (): void => {
    unwanted = true;
    void darken().then(() => reader.cancel());
  };
  useKeypad.setState({ stage: "greeting", keys: 0, disconnect });
  const subscriptions = [useDaemon.subscribe(light), useLayout.subscribe(light)];
  addEventListener("pagehide", darken);
  void sendLine("P");
  try {
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = (rest + new TextDecoder().decode(read.value)).split("\n");
      rest = lines.pop()?.slice(0, LONGEST_LINE) ?? "";
      lines.forEach(onLine);
    }
  } catch (error) {
    toast(`The keypad is gone. ${messageOf(error)}`);
  } finally {
    subscriptions.forEach((end) => end());
    removeEventListener("pagehide", darken);
    useKeypad.setState({ stage: "none", keys: 0, disconnect: undefined });
    reader.releaseLock();
    writer.releaseLock();
    await port.close().catch(() => {});
    if (unwanted) await port.forget();
  }
}

function lightFor(index: number, version: number): string {
  const pane = useLayout.getState().panes[index];
  if (!pane || useDaemon.getState().connection !== "online") return `C ${index} 000000`;
  const { colour, floor } = LIGHTS[colourOf(rowOf(pane.key))];
  const breathes = floor !== undefined && version >= 2;
  return breathes ? `S ${index} ${colour} ${BREATH_MS} ${floor}` : `C ${index} ${colour}`;
}
