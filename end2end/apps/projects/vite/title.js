document.querySelector("h1").textContent = "Before the edit";
import.meta.hot.accept();
