import { type ReactNode, useEffect, useState } from "react";
import { useInputNames } from "../state/inputs";
import { logIn, logOut, useLogin } from "../state/login";
import { useOutbox } from "../state/outbox";
import { pushObstacle, renewPush, testPush, turnOnPush } from "../state/push";
import { useTask } from "../state/task";
import { attempt, toast } from "../state/toasts";
import { Field, Form, VERBATIM } from "../ui/Form";
import { counted } from "../ui/format";
import { Problem, Spinner } from "../ui/parts";

export function Login(): ReactNode {
  const isUnreadable = useLogin((login) => login.stage === "unreadable");
  const problem = useLogin((login) => login.problem);
  const [code, setCode] = useState("");
  const task = useTask();
  return (
    <main className="login">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          task.run(() => logIn(code));
        }}
      >
        <img src="/icon.svg" alt="" />
        <h1>Log in to canopy</h1>
        <p>
          On the machine that runs it, <code>canopy web</code> opens this page logged in, and{" "}
          <code>canopy pair</code> shows a code for a phone.
        </p>
        <Field label="Pairing code">
          <input
            required
            value={code}
            onChange={(event) => setCode(event.target.value)}
            {...VERBATIM}
            autoCapitalize="characters"
          />
        </Field>
        <Problem>{problem}</Problem>
        {/* An app that is installed on the home screen lacks the browser's reload button. */}
        {isUnreadable && (
          <button type="button" className="button" onClick={() => location.reload()}>
            Reload
          </button>
        )}
        <button className="button primary">{task.busy && <Spinner />} Log in</button>
      </form>
    </main>
  );
}

async function finishPairing(): Promise<void> {
  await testPush();
  useLogin.setState({ justPaired: false });
  toast("A test notification is on its way");
}

/** The last step of pairing. */
export function Paired(): ReactNode {
  const obstacle = pushObstacle();
  const submit = async (): Promise<void> => {
    if (obstacle) return;
    await turnOnPush();
    await finishPairing();
  };
  // A browser that is paired again may still have its push subscription, and then need not be
  // asked.
  useEffect(() => attempt(renewPush().then((on) => (on ? finishPairing() : undefined))), []);
  return (
    <Form
      title="This device is paired"
      action={obstacle ? "Go on" : "Turn on notifications"}
      submit={submit}
      onClose={() => useLogin.setState({ justPaired: false })}
    >
      <p>{obstacle ?? "canopy can tell you when a session asks, finishes or fails."}</p>
    </Form>
  );
}

export function LogOut({ deviceId, onClose }: { deviceId: string; onClose(): void }): ReactNode {
  const unsent = useOutbox((outbox) => outbox.prompts.length) + useInputNames("").length;
  return (
    <Form
      title="Log out?"
      action="Log out"
      dangerous
      submit={() => logOut(deviceId)}
      onClose={onClose}
    >
      <p>Sessions keep running. To log in again, you need a new link or pairing code.</p>
      {unsent > 0 && <p>This deletes {counted(unsent, "unsent draft")} from this browser.</p>}
    </Form>
  );
}
