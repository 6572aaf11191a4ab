#include "conversions.h"

void sba::bind_conflicts(nb::module_&) {}
