SwaggerUIBundle({
  url: "openapi.json",
  domNode: document.querySelector("main"),
  deepLinking: true,
  tagsSorter: "alpha",
  defaultModelsExpandDepth: 0,
  // Left on, this sends the document's address to swagger.io.
  validatorUrl: null,
});
