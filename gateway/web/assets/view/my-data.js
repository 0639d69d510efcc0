// Downloads all of the user's data.

import { connection } from "../state/connection.js";
import { explainRefusal } from "../state/refusals.js";
import { saveFile } from "./save-file.js";
import { showingErrors, toast } from "./toast.js";

const NAME = "my-data.zip";

export function downloadMyData() {
  return showingErrors(async () => {
    toast("Preparing your download…");
    const response = await fetch(`/${NAME}`, { headers: connection.headers }).catch(() => undefined);
    const content = response?.ok ? await response.blob().catch(() => undefined) : undefined;
    if (content) return saveFile(content, NAME);
    const answer = await response?.json().catch(() => undefined);
    throw new Error(answer?.error ? explainRefusal(answer.error) : "The download broke off. Try again.");
  });
}
