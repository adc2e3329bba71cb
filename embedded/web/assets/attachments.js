// The pictures that wait for the next message. They come by button, paste and drop.

import { $, element, iconButton, toast } from './dom.js';
import * as pictures from './pictures.js';
import { parse, perTab } from './storage.js';

const KEY = 'draft-pictures';
let waiting = [];
let reading = 0;

/** Returns the ids of the pictures that wait. */
export const all = () => waiting;

/** Reports whether a file is still on its way. */
export const isBusy = () => reading > 0;

export function set(ids) {
  waiting = ids;
  perTab.set(KEY, JSON.stringify(ids));
  $('attachments').replaceChildren(...ids.map((id) => element('li', {}, [
    pictures.view(id), iconButton('close', 'Remove image', () => set(waiting.filter((other) => other !== id))),
  ])));
}

/** Says whether the chosen model sees. */
export function allow(sees) {
  $('attach').hidden = !sees;
}

async function take(files) {
  if ($('attach').hidden) return toast('This model reads only text.');
  reading++;
  for (const file of files) {
    try {
      const { id, stored } = await pictures.add(file);
      if (!stored) toast("This browser's storage is full or turned off, so the image lasts only as long as this tab.");
      set([...waiting, id]);
    } catch (error) {
      toast(`${file.name} was not added: ${error.message}.`);
    }
  }
  reading--;
}

$('attach').onclick = () => $('attach-file').click();
$('attach-file').onchange = ({ target }) => {
  take([...target.files]);
  target.value = '';
};
$('input').onpaste = (event) => {
  // Text copied from an office program comes with a picture of itself.
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes('text/plain') && types.includes('text/html'))) return;
  event.preventDefault();
  take([...files]);
};
addEventListener('dragover', (event) => {
  if (event.dataTransfer.types.includes('Files')) event.preventDefault();
});
addEventListener('drop', (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  take([...event.dataTransfer.files]);
});

const draft = parse(perTab.get(KEY));
set(Array.isArray(draft) ? draft : []);
