#include <iostream>

#include "tercel/system.h"

int main() { std::cout << "tercel " << tercel::version() << '\n'; }
