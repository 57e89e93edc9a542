import { type ReactNode, useEffect } from "react";
import { Changes } from "../changes/Changes";
import { Merge, MergeProgress } from "../changes/Merge";
import { Undo } from "../changes/Undo";
import { SendLater } from "../composer/SendLater";
import { Following } from "../conversation/Following";
import { BackgroundTasks } from "../screens/BackgroundTasks";
import { FileViewer } from "../screens/FileViewer";
import { useInboxCount } from "../screens/Inbox";
import { Launcher } from "../screens/Launcher";
import { Login, LogOut, Paired } from "../screens/Login";
import { Fork, Remove, Rename, SwitchAccount } from "../screens/sessionDialogs";
import { useLogin } from "../state/login";
import { closeDialog, type Dialog, useNavigation } from "../state/navigation";
import { renewPush } from "../state/push";
import { Toasts } from "../ui/Toasts";
import { Desk } from "./Desk";
import { Palette } from "./Palette";
import { Phone } from "./Phone";
import { ShortcutList } from "./ShortcutList";

export function App(): ReactNode {
  const stage = useLogin((login) => login.stage);
  if (stage === "checking") return null;
  return stage === "in" ? <Console /> : <Login />;
}

function Console(): ReactNode {
  const phone = useNavigation((navigation) => navigation.phone);
  const dialogs = useNavigation((navigation) => navigation.dialogs);
  const justPaired = useLogin((login) => login.justPaired);
  const waiting = useInboxCount();
  useEffect(() => void renewPush().catch(() => {}), []);
  useEffect(() => {
    document.title = waiting > 0 ? `(${waiting}) canopy` : "canopy";
    navigator.setAppBadge?.(waiting).catch(() => {});
  }, [waiting]);
  return (
    <>
      <Toasts />
      {phone ? <Phone /> : <Desk />}
      {dialogs.map((dialog) => (
        <OpenDialog key={JSON.stringify(dialog)} dialog={dialog} />
      ))}
      {justPaired && <Paired />}
    </>
  );
}

function OpenDialog({ dialog }: { dialog: Dialog }): ReactNode {
  const onClose = (): void => closeDialog(dialog);
  switch (dialog.kind) {
    case "launcher":
      return <Launcher onClose={onClose} />;
    case "palette":
      return <Palette onClose={onClose} />;
    case "shortcuts":
      return <ShortcutList onClose={onClose} />;
    case "changes":
      return (
        <Following sessionKey={dialog.key}>
          <Changes replyId={dialog.replyId} path={dialog.path} onClose={onClose} />
        </Following>
      );
    case "undo":
      return <Undo session={dialog.key} beforeReplyId={dialog.beforeReplyId} onClose={onClose} />;
    case "redo":
      return <Undo session={dialog.key} redo onClose={onClose} />;
    case "merge":
      return <Merge session={dialog.key} onClose={onClose} />;
    case "merge progress":
      return <MergeProgress session={dialog.key} onClose={onClose} />;
    case "send later":
      return <SendLater session={dialog.key} onClose={onClose} />;
    case "tasks":
      return <BackgroundTasks session={dialog.key} onClose={onClose} />;
    case "file":
      return <FileViewer session={dialog.key} path={dialog.path} onClose={onClose} />;
    case "rename":
      return <Rename session={dialog.key} onClose={onClose} />;
    case "remove":
      return <Remove session={dialog.key} onClose={onClose} />;
    case "account":
      return <SwitchAccount session={dialog.key} onClose={onClose} />;
    case "log out":
      return <LogOut deviceId={dialog.deviceId} onClose={onClose} />;
    case "fork":
      return (
        <Fork from={{ key: dialog.key, beforeReplyId: dialog.beforeReplyId }} onClose={onClose} />
      );
    case "live elsewhere": {
      const { resumeId: sessionId, machine } = dialog.row;
      return <Fork from={{ sessionId, machine }} isLive onClose={onClose} />;
    }
  }
}
