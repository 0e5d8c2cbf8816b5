// The reader's choices. They live in the URL's fragment alone, so a copied URL restores the view.
// Each is stored by name, not by index, so it also carries over to other views and to a later run.

let parameters = new URLSearchParams();

// Reads the fragment. A plain anchor, such as "#alarms", changes the section and keeps the rest.
function readUrl() {
  const fragment = location.hash.slice(1);
  const isAnchor = fragment !== "" && !fragment.includes("=");
  if (isAnchor) setParameter("section", fragment);
  else parameters = new URLSearchParams(fragment);
  return { isAnchor };
}

// Sets the parameter `name` to `values`, or removes it if there are none.
function setParameter(name, ...values) {
  parameters.delete(name);
  for (const value of values) parameters.append(name, value);
  history.replaceState(null, "", `${location.href.split("#")[0]}#${parameters}`);
}

// Selects the option of `select` whose text is the parameter `name`, or else its first option.
function restoreSelect(select, name) {
  const index = [...select.options].findIndex((option) => option.textContent === parameters.get(name));
  select.selectedIndex = Math.max(index, 0);
}

const saveSelect = (select, name) => setParameter(name, select.selectedOptions[0].textContent);

function restoreDetails(details) {
  details.isOpenByDefault ??= details.open;
  details.open = details.isOpenByDefault !== parameters.getAll("toggle").includes(details.dataset.key);
}

// Records that the reader is about to open or close `details`.
function saveDetails(details) {
  const keys = parameters.getAll("toggle").filter((key) => key !== details.dataset.key);
  if (details.open === details.isOpenByDefault) keys.push(details.dataset.key);
  setParameter("toggle", ...keys);
}
