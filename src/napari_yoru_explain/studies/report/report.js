const choices = document.querySelectorAll("#choose select");

function showChosen() {
  let count = 0;
  for (const card of document.querySelectorAll(".card")) {
    card.hidden = [...choices].some((one) => one.value && one.value !== card.dataset[one.name]);
    count += card.hidden ? 0 : 1;
  }
  document.getElementById("shown").textContent = `${count} shown`;
}

for (const choice of choices) {
  choice.addEventListener("change", showChosen);
}
document.getElementById("choose").hidden = false;
showChosen();

// A folded part would be missing on paper.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  unfolded.forEach((part) => (part.open = true));
});
addEventListener("afterprint", () => unfolded.forEach((part) => (part.open = false)));
