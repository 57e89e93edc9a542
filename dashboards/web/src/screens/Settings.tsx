// The settings of this browser, and the list of devices that are logged in.

import type { ReactNode } from "react";
import { control } from "../state/daemon";
import { chooseKeypad, hasSerial, useKeypad } from "../state/keypad";
import { openDialog } from "../state/navigation";
import { pushObstacle, testPush, turnOffPush, turnOnPush } from "../state/push";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { type Theme, useTheme } from "../state/theme";
import { attempt, toast } from "../state/toasts";
import { guardClicks } from "../ui/clickGuard";
import { counted, day, words } from "../ui/format";
import { Loaded, Problem, Segments } from "../ui/parts";
import type { Device } from "../wire/types";

const THEMES: Theme[] = ["system", "light", "dark"];

export function Settings(): ReactNode {
  const theme = useTheme((state) => state.theme);
  const listed = useQuery("list_devices");
  const notified = listed.data?.devices.some((device) => device.current && device.notified);
  return (
    <>
      <section>
        <h3>This device</h3>
        <div className="card">
          <div>
            <strong>Theme</strong>
          </div>
          <Segments
            options={THEMES}
            chosen={theme}
            labelOf={words}
            onChange={(chosen) => useTheme.setState({ theme: chosen })}
          />
        </div>
        <Notifications on={Boolean(notified)} onChange={listed.reload} />
        {hasSerial() && <Keypad />}
      </section>
      <section>
        <h3>Devices</h3>
        <Loaded query={listed}>
          {({ devices }) =>
            devices.map((device) => (
              <DeviceCard key={device.id} {...device} onRevoked={listed.reload} />
            ))
          }
        </Loaded>
        <p className="aside">
          To add a phone, run <code>canopy pair</code>.
        </p>
      </section>
    </>
  );
}

function Notifications({ on, onChange }: { on: boolean; onChange(): void }): ReactNode {
  const task = useTask();
  const obstacle = pushObstacle();
  const toggle = (): void => task.run(() => (on ? turnOffPush() : turnOnPush()).then(onChange));
  const test = (): void => task.run(() => testPush().then(() => toast("The test was sent")));
  return (
    <div className="card">
      <div>
        <strong>Notifications</strong>
        <p>{obstacle ?? "When a session asks, finishes unseen, fails or is parked."}</p>
      </div>
      {on && (
        <button type="button" className="button" onClick={test}>
          Test
        </button>
      )}
      {!obstacle && (
        <button type="button" className="button" onClick={toggle}>
          {on ? "Turn off" : "Turn on"}
        </button>
      )}
      <Problem>{task.problem}</Problem>
    </div>
  );
}

function Keypad(): ReactNode {
  const { stage, keys, disconnect } = useKeypad();
  const explanations = {
    none: "Its keys go to the panes, and light up as their dots do.",
    greeting: "No answer yet. A MacroPad has two ports; try the other.",
    ready: `Connected, with ${counted(keys, "key")} in use.`,
  };
  return (
    <div className="card">
      <div>
        <strong>MacroPad</strong>
        <p>{explanations[stage]}</p>
      </div>
      <button
        type="button"
        className="button"
        onClick={disconnect ?? (() => attempt(chooseKeypad()))}
      >
        {disconnect ? "Disconnect" : "Connect"}
      </button>
    </div>
  );
}

function DeviceCard({
  id,
  name,
  createdAt,
  current,
  onRevoked,
}: Device & { onRevoked(): void }): ReactNode {
  const revoke = (): void => {
    if (current) openDialog({ kind: "log out", deviceId: id });
    else attempt(control.call("revoke_device", { id }).then(onRevoked));
  };
  return (
    <div className="card">
      <div>
        <strong>{name}</strong>
        <p>
          {current && "This device · "}Logged in {day(createdAt)}
        </p>
      </div>
      <button ref={guardClicks} type="button" className="button" onClick={revoke}>
        {current ? "Log out" : "Revoke"}
      </button>
    </div>
  );
}
