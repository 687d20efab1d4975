import { createHash } from "node:crypto";
import express from "express";
import session from "express-session";
import helmet from "helmet";
import multer from "multer";

const app = express();
app.use(helmet());
app.use(session({ secret: "keyboard cat", resave: false, saveUninitialized: true }));

app.get("/", (request, response) => {
  const { name = "stranger", upload = "Nothing uploaded" } = request.session;
  response.send(`<!doctype html><h1>Hello, ${name}</h1><p>${upload}</p>
    <form method="post" action="/name"><input name="name" aria-label="Name"><button>Save</button></form>
    <form method="post" action="/upload" enctype="multipart/form-data">
      <input type="file" name="file" aria-label="File"><button>Upload</button>
    </form>`);
});

app.post("/name", express.urlencoded(), (request, response) => {
  request.session.name = request.body.name;
  response.redirect("/");
});

app.post("/upload", multer().single("file"), (request, response) => {
  const { originalname, buffer } = request.file;
  request.session.upload = `${originalname} ${createHash("sha256").update(buffer).digest("hex")}`;
  response.redirect("/");
});

app.listen(3000);
