// `numerics.exp` and `numerics.log`, operation for operation.

__device__ double exact_exp(double value) {
    if (value != value) return value;
    double clamped = clip(value, -EXP_LIMIT, EXP_LIMIT);
    double exponent = rint(clamped * LOG2_E);
    double remainder = (clamped - exponent * LN2_HIGH) - exponent * LN2_LOW;
    return ldexp(EXP_SERIES(remainder), (int)exponent);
}

__device__ double exact_log(double value) {
    int exponent = 0;
    double mantissa = frexp(value, &exponent);
    if (mantissa < SQRT_HALF) {
        mantissa *= 2.0;
        exponent -= 1;
    }
    double ratio = (mantissa - 1.0) / (mantissa + 1.0);
    double square = ratio * ratio;
    return exponent * LN2_HIGH + (exponent * LN2_LOW + ratio * LOG_SERIES(square));
}
