// Usage: node api.js [ORIGIN]    without one, it allows whichever origin asks
import cors from "cors";
import express from "express";
import session from "express-session";

const app = express();
app.use(cors({ origin: process.argv[2] ?? true, credentials: true }));
app.use(session({ secret: "keyboard cat", resave: false, saveUninitialized: false }));

app.put("/session", express.json(), (request, response) => {
  request.session.name = request.body.name;
  response.send("Logged in");
});

app.get("/session", (request, response) => response.send(`You are ${request.session.name ?? "a stranger"}`));

app.listen(3000);
