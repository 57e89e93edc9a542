import { ChevronLeft, MessagesSquare, Plus } from "lucide-react";
import { type ReactNode, useEffect, useLayoutEffect } from "react";
import { Session } from "../conversation/Session";
import { useLayer } from "../state/history";
import {
  leaveSession,
  openDialog,
  type Screen,
  showScreen,
  useNavigation,
} from "../state/navigation";
import { ErrorBoundary, IconButton } from "../ui/parts";
import { Connection } from "./Connection";
import { Destinations, SCREENS } from "./destinations";
import { SessionList } from "./SessionList";
import { TodaysCost } from "./TodaysCost";
import { Usage } from "./Usage";

export function Phone(): ReactNode {
  const session = useNavigation((navigation) => navigation.session);
  const screen = useNavigation((navigation) => navigation.screen);
  useLayoutEffect(markPage, []);
  useEffect(fitAboveKeyboard, []);
  useLayer(() => showScreen(), screen !== undefined);
  useLayer(leaveSession, session !== undefined);
  return (
    <>
      {session ? <OpenSession session={session} /> : screen && <ScreenTab screen={screen} />}
      <SessionsTab isCovered={Boolean(session ?? screen)} />
    </>
  );
}

function OpenSession({ session }: { session: string }): ReactNode {
  const back = <IconButton icon={ChevronLeft} label="Back" onClick={leaveSession} />;
  return (
    <main className="phone">
      <h1 className="unseen">canopy</h1>
      <Connection />
      <section key={session} className="pane" aria-label="Session">
        <ErrorBoundary>
          <Session sessionKey={session} before={back} />
        </ErrorBoundary>
      </section>
    </main>
  );
}

function ScreenTab({ screen }: { screen: Screen }): ReactNode {
  const { title, Body } = SCREENS[screen];
  return (
    <div className="phone">
      <main>
        <Connection />
        <header className="tab-head">
          <h1>{title}</h1>
        </header>
        <div key={screen} className="screen" tabIndex={0}>
          <ErrorBoundary>
            <Body />
          </ErrorBoundary>
        </div>
      </main>
      <Tabs />
    </div>
  );
}

function SessionsTab({ isCovered }: { isCovered: boolean }): ReactNode {
  return (
    <div className="phone" data-covered={isCovered}>
      <main>
        {!isCovered && <Connection />}
        <header className="tab-head">
          <h1>Sessions</h1>
          <IconButton
            className="round send"
            icon={Plus}
            label="New session"
            onClick={() => openDialog({ kind: "launcher" })}
          />
        </header>
        <SessionList />
        <TodaysCost />
        <Usage />
      </main>
      <Tabs />
    </div>
  );
}

function Tabs(): ReactNode {
  const screen = useNavigation((navigation) => navigation.screen);
  return (
    <nav className="tabs" aria-label="Screens">
      <button
        type="button"
        className="destination"
        aria-current={!screen}
        onClick={() => showScreen()}
      >
        <MessagesSquare />
        <span>Sessions</span>
      </button>
      <Destinations />
    </nav>
  );
}

/**
 * Sets `data-phone` for the stylesheet. A `:has()` selector would do too, but the browser would
 * evaluate it again after every change to the page.
 */
function markPage(): () => void {
  document.documentElement.toggleAttribute("data-phone", true);
  return () => document.documentElement.removeAttribute("data-phone");
}

/**
 * Fits the page above the on-screen keyboard. Other browsers shorten the page, but Safari covers
 * it.
 */
function fitAboveKeyboard(): () => void {
  const { style } = document.documentElement;
  const fit = (): void => {
    if (visualViewport?.scale !== 1) return;
    style.setProperty("--visible-height", `${visualViewport.height}px`);
    scrollTo(0, 0);
  };
  visualViewport?.addEventListener("resize", fit);
  return () => {
    visualViewport?.removeEventListener("resize", fit);
    style.removeProperty("--visible-height");
  };
}
