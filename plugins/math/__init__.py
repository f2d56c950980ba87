"""The `math` verifier: find the answer (`extraction`), read it (`reading`), compare it (`comparison`)."""
