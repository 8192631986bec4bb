# Part of the repository, as a source that changes only when these files or folders do.
paths:
let
  root = toString ../.;
  within = outer: inner: builtins.substring 0 (builtins.stringLength outer + 1) "${inner}/" == "${outer}/";
in
builtins.path {
  name = "source";
  path = ../.;
  filter = file: _: builtins.any (path: within "${root}/${path}" file || within file "${root}/${path}") paths;
}
