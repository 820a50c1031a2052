// A program that no library can be preloaded into. It runs until its standard input ends, or
// computes for ever if it is given an argument.

#include <cstdio>

int main(int argc, char** /*argv*/) {
  std::puts("running");
  std::fflush(stdout);
  for (volatile bool computing = argc > 1; computing;) {
  }
  while (std::getchar() != EOF) {
  }
  return 5;
}
