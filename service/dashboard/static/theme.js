// A blocking script, so that a dark page is never painted light first. `dark-mode` is also Swagger UI's class.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const classes = document.documentElement.classList;

  const apply = () => {
    const chosen = localStorage.getItem("elman-theme");
    classes.toggle("dark-mode", chosen ? chosen === "dark" : system.matches);
    dispatchEvent(new Event("themechange"));
  };

  addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const dark = !classes.contains("dark-mode");
    if (dark === system.matches) localStorage.removeItem("elman-theme");
    else localStorage.setItem("elman-theme", dark ? "dark" : "light");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
